-- Two facts about views and policies, read from the trees that PostgreSQL stores.
-- Asking it instead, by pg_get_viewdef, pg_get_expr or EXPLAIN, locks the tables,
-- and would hold an INSERT or a connection of the queue behind a migration.

-- The text constants of a stored expression, in lower case and ASCII.
CREATE OR REPLACE FUNCTION pgexport.constants_of(tree pg_node_tree)
RETURNS SETOF text LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT (SELECT lower(string_agg(chr(byte), '') COLLATE "C")
            FROM unnest((string_to_array(datum[1], ' ')::integer[])[5:]) AS byte  -- after its length
            WHERE byte BETWEEN 1 AND 127)
    FROM regexp_matches(tree::text, ':constvalue [0-9]+ [[] ([-0-9 ]+) []]', 'g') AS datum
$$;

CREATE OR REPLACE FUNCTION pgexport.mentions(tree pg_node_tree, names text[])
RETURNS boolean LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pgexport.constants_of(tree) AS constant WHERE constant = ANY (names))
$$;

-- The column that each of a view's columns passes on, as the parser noted it: zeros
-- for an expression. A UNION has a row for each of its branches.
CREATE OR REPLACE FUNCTION pgexport.column_origins(view oid)
RETURNS TABLE (attnum integer, origin oid, origin_attnum integer) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH nodes AS (  -- each piece ends a node, and depth counts the nodes around that one
        SELECT piece, opened, sum(opened - 1) OVER (ORDER BY n) AS depth
        FROM pg_rewrite,
             string_to_table(regexp_replace(ev_action::text, E'\\\\.', '', 'g'), '}') WITH ORDINALITY AS p (piece, n),
             LATERAL (SELECT length(piece) - length(replace(piece, '{', ''))) AS o (opened)
        WHERE ev_class = view AND ev_type = '1')
    SELECT entry[1]::integer, entry[2]::oid, entry[3]::integer
    FROM nodes, regexp_match(piece, ':resno ([0-9]+) .* :resorigtbl ([0-9]+) :resorigcol (-?[0-9]+)') AS entry
    WHERE piece LIKE '%:resorigtbl%' AND entry IS NOT NULL AND depth = (
        SELECT CASE WHEN bool_or(piece ~ '^[^{]*:setOperations [{]') THEN 3 ELSE 1 END FROM nodes WHERE depth = opened);
END $$;
