-- Its one row says which log the database holds.
CREATE TABLE purser_log (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    log_id text NOT NULL,
    -- Names the copy that made the log.
    copy_id text NOT NULL,
    -- The signed head. It is null until the copy is whole.
    checkpoint text,
    checkpoint_size bigint NOT NULL DEFAULT 0
);

CREATE TABLE purser_records (
    seq bigint PRIMARY KEY,
    -- The record's exact bytes.
    data bytea NOT NULL,
    -- The tree's hashes that the record completes, from its leaf upward.
    hashes bytea NOT NULL
);

-- Every append locks its one row, which puts appends and changes of leader into one order.
CREATE TABLE purser_lease (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    epoch bigint NOT NULL DEFAULT 0,
    holder text NOT NULL DEFAULT '',
    expires timestamptz NOT NULL DEFAULT '-infinity',
    -- A writer that keeps losing the race for the log's end is given a moment to itself.
    next_writer text NOT NULL DEFAULT '',
    next_until timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO purser_lease DEFAULT VALUES;

-- An append is one statement, so a replica that is frozen holds no lock.
CREATE FUNCTION purser_append(writer text, under_epoch bigint, expected bigint, new_data bytea[], new_hashes bytea[], reserve interval)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    lease purser_lease;
    held_back boolean;
BEGIN
    SELECT * INTO STRICT lease FROM purser_lease FOR UPDATE;
    IF under_epoch <> 0 AND NOT (lease.epoch = under_epoch AND lease.holder = writer AND lease.expires > clock_timestamp()) THEN
        RETURN 'deposed';
    END IF;
    held_back := lease.next_writer <> writer AND lease.next_until > clock_timestamp();
    IF expected <> (SELECT coalesce(max(seq), 0) FROM purser_records) THEN
        IF reserve > '0' AND NOT held_back THEN
            UPDATE purser_lease SET next_writer = writer, next_until = clock_timestamp() + reserve;
        END IF;
        RETURN 'conflict';
    END IF;
    IF held_back THEN
        RETURN 'wait';
    END IF;
    IF lease.next_writer <> '' THEN
        UPDATE purser_lease SET next_writer = '', next_until = '-infinity';
    END IF;
    INSERT INTO purser_records SELECT expected + n, data, hashes FROM unnest(new_data, new_hashes) WITH ORDINALITY AS entry (data, hashes, n);
    PERFORM pg_notify('purser', writer);
    RETURN 'stored';
END
$$;
