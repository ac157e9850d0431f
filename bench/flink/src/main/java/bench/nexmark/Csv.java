package bench.nexmark;

import java.io.IOException;
import java.io.OutputStream;
import java.io.Serializable;
import java.time.LocalDate;
import org.apache.flink.api.common.serialization.BulkWriter;

/** Writes cells straight into a buffer of bytes. Text must be ASCII, and need no quotes. */
final class Csv<T> implements BulkWriter<T> {
    /** Writes a record as any number of lines. */
    interface Format<T> extends Serializable {
        void write(T record, Csv<?> csv);
    }

    private static final int FULL = 1 << 16;

    private final OutputStream file;
    private final Format<T> format;
    private final byte[] bytes = new byte[16 * FULL];
    private int size;
    private long day = Long.MIN_VALUE;
    private String date;

    Csv(OutputStream file, Format<T> format) {
        this.file = file;
        this.format = format;
    }

    @Override
    public void addElement(T record) throws IOException {
        format.write(record, this);
        if (size >= FULL) {
            flush();
        }
    }

    @Override
    public void flush() throws IOException {
        file.write(bytes, 0, size);
        size = 0;
    }

    @Override
    public void finish() throws IOException {
        flush();
    }

    Csv<T> text(String text) {
        return append(text).put(',');
    }

    Csv<T> number(long number) {
        return digits(number, width(number)).put(',');
    }

    /** A decimal with one to three places, as a float is printed. */
    Csv<T> thousandths(long thousandths) {
        digits(thousandths / 1000, width(thousandths / 1000)).put('.').digits(thousandths % 1000, 3);
        size -= thousandths % 100 == 0 ? 2 : thousandths % 10 == 0 ? 1 : 0;
        return put(',');
    }

    /** RFC 3339. */
    Csv<T> time(long millis) {
        if (millis / Folders.DAY != day) {
            day = millis / Folders.DAY;
            date = LocalDate.ofEpochDay(day) + "T";
        }
        append(date).hourAndMinute(millis).put(':').digits(millis / 1000 % 60, 2);
        if (millis % 1000 != 0) {
            put('.').digits(millis % 1000, 3);
        }
        return put('Z').put(',');
    }

    Csv<T> minute(long millis) {
        return hourAndMinute(millis).put(',');
    }

    void endLine() {
        bytes[size - 1] = '\n';
    }

    private Csv<T> hourAndMinute(long millis) {
        return digits(millis / 3_600_000 % 24, 2).put(':').digits(millis / 60_000 % 60, 2);
    }

    @SuppressWarnings("deprecation")
    private Csv<T> append(String text) {
        text.getBytes(0, text.length(), bytes, size);
        size += text.length();
        return this;
    }

    private Csv<T> digits(long number, int width) {
        for (int at = size + width - 1; at >= size; at--, number /= 10) {
            bytes[at] = (byte) ('0' + number % 10);
        }
        size += width;
        return this;
    }

    private Csv<T> put(char symbol) {
        bytes[size++] = (byte) symbol;
        return this;
    }

    private static int width(long number) {
        int width = 1;
        for (long limit = 10; number >= limit; limit *= 10) {
            width++;
        }
        return width;
    }
}
