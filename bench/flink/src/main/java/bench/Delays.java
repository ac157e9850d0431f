package bench;

import java.time.Instant;
import java.time.LocalDate;

/** One flight, or the sum of several from one origin in one hour. A POJO to Flink. */
public final class Delays {
    public String origin;
    public long scheduled;
    public int flights;
    public int cancelled;
    public int total;
    public int max = Integer.MIN_VALUE;

    /** Reads a row of {@code scheduled,carrier,flight,origin,dest,delay,distance}, overwriting this one. */
    void parse(String line) {
        int originStart = line.indexOf(',', line.indexOf(',', "2013-01-01T10:15:00Z,".length()) + 1) + 1;
        int originEnd = line.indexOf(',', originStart);
        int delayStart = line.indexOf(',', originEnd + 1) + 1;
        int delayEnd = line.indexOf(',', delayStart);
        long day = LocalDate.of(pair(line, 0) * 100 + pair(line, 2), pair(line, 5), pair(line, 8)).toEpochDay();

        origin = line.substring(originStart, originEnd);
        scheduled = (((day * 24 + pair(line, 11)) * 60 + pair(line, 14)) * 60 + pair(line, 17)) * 1000;
        flights = 1;
        cancelled = delayStart == delayEnd ? 1 : 0;
        total = cancelled == 1 ? 0 : Integer.parseInt(line, delayStart, delayEnd, 10);
        max = cancelled == 1 ? Integer.MIN_VALUE : total;
    }

    Delays add(Delays other) {
        origin = other.origin;
        scheduled = other.scheduled;
        flights += other.flights;
        cancelled += other.cancelled;
        total += other.total;
        max = Math.max(max, other.max);
        return this;
    }

    long hour() {
        return scheduled - Math.floorMod(scheduled, Departures.HOUR);
    }

    String hourlyLine() {
        return origin + "," + Instant.ofEpochMilli(hour()) + "," + flights + "," + cancelled + "," + total + "," + worst();
    }

    String lateLine() {
        return origin + "," + Instant.ofEpochMilli(scheduled) + "," + worst();
    }

    private String worst() {
        return cancelled == flights ? "" : Integer.toString(max);
    }

    private static int pair(String line, int at) {
        return (line.charAt(at) - '0') * 10 + (line.charAt(at + 1) - '0');
    }
}
