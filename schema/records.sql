-- Decodes the row format: the byte FB, a u16 column count, a u32 slot per column, the payloads.
-- A slot is (where the payload ends << 4) + type. All numbers are little-endian.
--
-- Each LIMIT -1 OFFSET 0 keeps SQLite from inlining a step, and so from computing it once per use.
CREATE VIEW records AS
SELECT e.channel, e.id, (
  SELECT json_group_array(json(CASE type
    WHEN 0 THEN 'null'
    WHEN 1 THEN iif(word, 'true', 'false')
    -- Zigzag integer.
    WHEN 2 THEN iif(word & 1, ~((word >> 1) & 0x7fffffffffffffff), (word >> 1) & 0x7fffffffffffffff)
    -- IEEE 754. There is no pow(), so 2^|exponent| is a product over the exponent's bits.
    WHEN 3 THEN (
      SELECT CASE WHEN exponent = 1024 THEN iif(fraction, '"NaN"', iif(word < 0, '"-Infinity"', '"Infinity"'))
                  ELSE json_quote(iif(word < 0, -1.0, 1.0) * iif(exponent < 0, significand / scale, significand * scale)) END
      FROM (SELECT exponent, fraction,
                   iif(exponent = -1023, fraction * 2, fraction + (1 << 52)) / 4503599627370496.0 AS significand,
                   1.0 * (1 << (abs(exponent) & 31))
                     * iif(abs(exponent) & 32, 4294967296.0, 1)
                     * iif(abs(exponent) & 64, 1.8446744073709552e19, 1)
                     * iif(abs(exponent) & 128, 3.402823669209385e38, 1)
                     * iif(abs(exponent) & 256, 1.157920892373162e77, 1)
                     * iif(abs(exponent) & 512, 1.3407807929942597e154, 1) AS scale
            FROM (SELECT ((word >> 52) & 2047) - 1023 AS exponent, word & 0xfffffffffffff AS fraction)))
    -- A decimal keeps its spelling, which JSON may not allow: +5, 007, .5
    WHEN 4 THEN iif(json_valid(CAST(payload AS TEXT)), CAST(payload AS TEXT),
                    json_quote(CAST(CAST(payload AS TEXT) AS NUMERIC)))
    WHEN 5 THEN json_quote(CAST(payload AS TEXT))
    WHEN 6 THEN json_quote(lower(hex(payload)))
    WHEN 7 THEN printf('"%04d-%02d-%02d"', (word << 48) >> 48, (word >> 16) & 255, (word >> 24) & 255)
    WHEN 8 THEN printf('"%02d:%02d:%02d%s"', word & 255, (word >> 8) & 255, (word >> 16) & 255,
                       rtrim(rtrim(printf('.%09d', word >> 24), '0'), '.'))
    ELSE printf('"%04d-%02d-%02dT%02d:%02d:%02d%s%s"', (word << 48) >> 48, (word >> 16) & 255,
                (word >> 24) & 255, (word >> 32) & 255, (word >> 40) & 255, (word >> 48) & 255,
                iif(length(payload) = 7, '', rtrim(printf('.%09d',
                      ((instr(every_byte, substr(payload, 8, 1)) - 1) << 0)
                    | ((instr(every_byte, substr(payload, 9, 1)) - 1) << 8)
                    | ((instr(every_byte, substr(payload, 10, 1)) - 1) << 16)
                    | ((instr(every_byte, substr(payload, 11, 1)) - 1) << 24)), '0')),
                iif(type = 10, 'Z', ''))
    END))
  FROM (
    SELECT every_byte, type, payload,
           iif(type IN (4, 5, 6) OR length(payload) = 0, 0,
               ((instr(every_byte, substr(payload, 1, 1)) - 1) << 0)
             | ((instr(every_byte, substr(payload, 2, 1)) - 1) << 8)
             | ((instr(every_byte, substr(payload, 3, 1)) - 1) << 16)
             | ((instr(every_byte, substr(payload, 4, 1)) - 1) << 24)
             | ((instr(every_byte, substr(payload, 5, 1)) - 1) << 32)
             | ((instr(every_byte, substr(payload, 6, 1)) - 1) << 40)
             | ((instr(every_byte, substr(payload, 7, 1)) - 1) << 48)
             | ((instr(every_byte, substr(payload, 8, 1)) - 1) << 56)) AS word
    FROM (
      SELECT every_byte, slot & 15 AS type,
             substr(body, 4 + 4 * count + start, (slot >> 4) - start) AS payload
      FROM (
        SELECT every_byte, body, count,
                 ((instr(every_byte, substr(body, 4 * n.key + 4, 1)) - 1) << 0)
               | ((instr(every_byte, substr(body, 4 * n.key + 4 + 1, 1)) - 1) << 8)
               | ((instr(every_byte, substr(body, 4 * n.key + 4 + 2, 1)) - 1) << 16)
               | ((instr(every_byte, substr(body, 4 * n.key + 4 + 3, 1)) - 1) << 24) AS slot,
               iif(n.key = 0, 0,
                  (((instr(every_byte, substr(body, 4 * n.key, 1)) - 1) << 0)
                 | ((instr(every_byte, substr(body, 4 * n.key + 1, 1)) - 1) << 8)
                 | ((instr(every_byte, substr(body, 4 * n.key + 2, 1)) - 1) << 16)
                 | ((instr(every_byte, substr(body, 4 * n.key + 3, 1)) - 1) << 24)) >> 4) AS start
        FROM (SELECT every_byte, body,
                     (instr(every_byte, substr(body, 2, 1)) - 1) + (instr(every_byte, substr(body, 3, 1)) - 1) * 256 AS count
              FROM (SELECT every_byte, e.body AS body FROM byte_values LIMIT -1 OFFSET 0)
              LIMIT -1 OFFSET 0)
        CROSS JOIN json_each('[' || rtrim(replace(hex(zeroblob(count)), '00', '0,'), ',') || ']') n
        LIMIT -1 OFFSET 0)
      LIMIT -1 OFFSET 0)
    LIMIT -1 OFFSET 0)
) AS columns
FROM segment_events e
-- A record starts with FB, which no UTF-8 text holds, and its last slot ends where the body does.
WHERE (SELECT substr(body, 1, 1) = x'fb' AND length(body) = 3 + 4 * count + iif(count = 0, 0,
               (((instr(every_byte, substr(body, 4 * count, 1)) - 1) << 0)
              | ((instr(every_byte, substr(body, 4 * count + 1, 1)) - 1) << 8)
              | ((instr(every_byte, substr(body, 4 * count + 2, 1)) - 1) << 16)
              | ((instr(every_byte, substr(body, 4 * count + 3, 1)) - 1) << 24)) >> 4)
       FROM (SELECT every_byte, body,
                    (instr(every_byte, substr(body, 2, 1)) - 1) + (instr(every_byte, substr(body, 3, 1)) - 1) * 256 AS count
             FROM (SELECT every_byte, e.body AS body FROM byte_values LIMIT -1 OFFSET 0)
             LIMIT -1 OFFSET 0));
