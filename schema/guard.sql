-- Made for each table and each kind of write, since an outside change would break the counters and
-- checksums. Forebay's own connection has triggers turned off.
CREATE TRIGGER guard_$table_$write BEFORE $write ON $table BEGIN
    SELECT RAISE(ABORT, 'only Forebay writes this store: use forebay put, take, purge or dead');
END;
