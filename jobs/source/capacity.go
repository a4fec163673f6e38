package source

import (
	"context"
	"fmt"
	"strings"
)

// Capacity is what the server allows this transaction, in kilobytes.
type Capacity struct {
	SharedBuffers      int64
	WorkMem            int64
	MaintenanceWorkMem int64
	TempFileLimit      int64 // negative: none
}

// Capacity reads it from the server's settings.
func (tx *Tx) Capacity(ctx context.Context) (c Capacity, _ error) {
	var k []int64
	err := tx.QueryRow(ctx, `SELECT pg_catalog.array_agg(pg_catalog.pg_size_bytes(pg_catalog.current_setting(name)) >> 10 ORDER BY n)
		FROM pg_catalog.unnest('{shared_buffers, work_mem, maintenance_work_mem, temp_file_limit}'::text[]) WITH ORDINALITY AS s (name, n)`).Scan(&k)
	if err != nil {
		return c, fmt.Errorf("read the source's settings: %w", err)
	}
	return Capacity{k[0], k[1], k[2], k[3]}, nil
}

// MostConnections lowers most, though not below two, if this transaction has locked so many partitions
// that as many others like it would crowd the server's table of locks.
func (tx *Tx) MostConnections(ctx context.Context, most int) (int, error) {
	const lockBudget = 1000 // a sixth of the table, by default
	if most <= 2 {
		return most, nil
	}
	var locks int
	if err := tx.QueryRow(ctx, "SELECT pg_catalog.count(*) FROM "+ownLocks+" AS l").Scan(&locks); err != nil {
		return 0, fmt.Errorf("count the locks: %w", err)
	}
	return min(most, max(2, lockBudget/max(locks, 1))), nil
}

// Blocks returns the number of pages in a table, or in the largest of its partitions that this
// transaction has planned to read. It is 0 for a view, and if the role may not read ctid.
func (tx *Tx) Blocks(ctx context.Context, relation string) (blocks int, _ error) {
	err := tx.QueryRow(ctx, `
		SELECT coalesce(pg_catalog.max(pg_catalog.pg_relation_size(l.relation)), 0) / pg_catalog.current_setting('block_size')::integer
		FROM CAST($1::text AS pg_catalog.regclass) AS t, `+ownLocks+` AS l
		WHERE pg_catalog.has_table_privilege(t, 'SELECT') AND (l.relation = t OR t IN (SELECT pg_catalog.pg_partition_ancestors(l.relation)))`,
		relation).Scan(&blocks)
	if err != nil {
		return 0, fmt.Errorf("measure the source: %w", err)
	}
	return blocks, nil
}

// With runs work under settings, and then returns them to the session's values. A savepoint would
// also let go of the locks by which End knows what was read.
func (tx *Tx) With(ctx context.Context, settings []Setting, work func() error) error {
	if len(settings) == 0 {
		return work()
	}
	if _, err := tx.Run(ctx, SetLocal(settings...)); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	var reset strings.Builder
	for _, s := range settings {
		reset.WriteString("SET LOCAL " + s.Name + " TO DEFAULT;")
	}
	_, err := tx.Run(ctx, reset.String())
	return err
}
