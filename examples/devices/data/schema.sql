CREATE TABLE devices (
    id text PRIMARY KEY,
    site text NOT NULL
);

CREATE TABLE outages (
    device text,
    since timestamptz,
    until timestamptz,
    site text,
    PRIMARY KEY (device, since)
);

INSERT INTO devices VALUES
    ('pump-1', 'North well'),
    ('pump-2', 'North well'),
    ('pump-3', 'River intake'),
    ('meter-1', 'Water tower'),
    ('meter-2', 'River intake');
