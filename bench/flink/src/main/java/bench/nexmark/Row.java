package bench.nexmark;

/** One line of the input. It is split only as far as the cells that are asked for, with no quoting or validation. */
final class Row {
    static final int TIME = 1, PERSON = 2, AUCTION = 3, PRICE = 4, CHANNEL = 5, URL = 6, CATEGORY = 7, EXPIRES = 8,
            RESERVE = 9, NAME = 10, DESCRIPTION = 11, CITY = 12, STATE = 13, EXTRA = 16;

    private final int[] starts = new int[EXTRA + 1];
    private int known;
    private String line;
    private long time;

    /** {@code time} is negative unless it has been read already. */
    Row of(String line, long time) {
        this.line = line;
        this.time = time;
        known = 0;
        return this;
    }

    boolean isPerson() {
        return line.charAt(0) == 'p';
    }

    boolean isAuction() {
        return line.charAt(0) == 'a';
    }

    boolean isBid() {
        return line.charAt(0) == 'b';
    }

    long time() {
        return time >= 0 ? time : number(TIME);
    }

    long number(int column) {
        int at = start(column);
        long number = 0;
        for (char digit; (digit = line.charAt(at++)) != ','; ) {
            number = number * 10 + digit - '0';
        }
        if (known == column) {
            starts[++known] = at;
        }
        return number;
    }

    String text(int column) {
        return line.substring(start(column), column == EXTRA ? line.length() : start(column + 1) - 1);
    }

    private int start(int column) {
        while (known < column) {
            int at = starts[known];
            starts[++known] = (line.charAt(at) == ',' ? at : line.indexOf(',', at)) + 1;
        }
        return starts[column];
    }
}
