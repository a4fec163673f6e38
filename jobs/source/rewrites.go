package source

import "strings"

// ownLocks are the relations that this transaction has locked, which are those that it has read
// or planned to read.
const ownLocks = `(SELECT DISTINCT relation FROM pg_catalog.pg_locks
	WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation' AND relation >= 16384)`

// findRewritten selects the relations in use that are not what they were in the snapshot.
//
// Rows are read as of the snapshot, but a query is planned by the catalog of the moment. So it
// compares the two: a SELECT from the catalog sees the snapshot, and a function the present.
// Attaching a table changes its columns' entries, and detaching one its parent's. A new partition
// that is still empty changes no file.
var findRewritten = `SELECT l.relation::pg_catalog.regclass
	FROM ` + ownLocks + ` AS l
	CROSS JOIN LATERAL pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, l.relation, 0) AS present
	LEFT JOIN LATERAL (SELECT * FROM pg_catalog.pg_class WHERE oid = l.relation OFFSET 0) AS c ON true
	WHERE CASE
		WHEN present.type NOT IN ('table', 'view', 'materialized view', 'foreign table') THEN false
		WHEN pg_catalog.pg_relation_filenode(l.relation) <> c.relfilenode OR present.name <> pg_catalog.quote_ident(c.relname) THEN true
		WHEN c.oid IS NULL OR (SELECT pg_catalog.bool_or(` + replaced("a") + `) FROM pg_catalog.pg_attribute AS a WHERE attrelid = l.relation)
			THEN c.relispartition IS TRUE OR present.type <> 'table' OR pg_catalog.pg_relation_size(l.relation) > 0
				OR coalesce(pg_catalog.pg_partition_root(l.relation), l.relation) = l.relation
		ELSE (SELECT pg_catalog.bool_or(` + replaced("e") + `) FROM (
			SELECT xmax FROM pg_catalog.pg_rewrite WHERE ev_class = l.relation UNION ALL
			SELECT xmax FROM pg_catalog.pg_inherits WHERE inhparent = l.relation) AS e)
	END;`

// replaced is SQL for whether a catalog's row, as the snapshot sees it, has since been updated or
// deleted for good. Its xmax has 32 bits, and takes the others from the snapshot's oldest id.
func replaced(row string) string {
	return strings.ReplaceAll(`CASE WHEN ROW.xmax = '0' THEN false ELSE (
		SELECT CASE WHEN later < 2147483648 THEN pg_catalog.pg_xact_status((oldest + later)::text::xid8) END
		FROM CAST(pg_catalog.pg_snapshot_xmin(pg_catalog.pg_current_snapshot())::text AS bigint) AS oldest,
			CAST((ROW.xmax::text::bigint - oldest) & 4294967295 AS bigint) AS later
	) IS NOT DISTINCT FROM 'committed' END`, "ROW", row)
}
