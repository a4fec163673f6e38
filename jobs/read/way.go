package read

import (
	"context"
	"slices"
	"strconv"

	"pgexport/jobs/internal/scratch"
	"pgexport/jobs/source"
)

const (
	// MinParallelRows is about where a second connection wins back what it takes to set up.
	MinParallelRows = 50_000

	// maxSliceCost is how many times a row may cost in a slice what it does in the whole query.
	maxSliceCost = 2

	// maxChosenSort is the most kilobytes that are sorted where the planner would have used an index.
	maxChosenSort = 2 << 20
	// sortMemory, in kilobytes, merges a sort of that size in one pass.
	sortMemory = 16 << 10
)

// keySettings keep each range on the key's index. The planner sees one range at a time, so it
// would count as random reads the pages that the ranges before have already brought in.
var keySettings = []source.Setting{{Name: "random_page_cost", Value: "0"}}

// eagerWorkers lets the server share a sort among its parallel workers. The planner prices passing a
// row between them at ten times that of reading it, and so would sort a whole table on one core.
var eagerWorkers = source.Setting{Name: "parallel_tuple_cost", Value: "0.01"}

// Way is how a query's rows are read under one snapshot.
type Way struct {
	Name, Why string
	Settings  []source.Setting // for the planner

	// One scan has neither.
	cutter cutter
	halves *halves
}

func oneScan(why string, settings ...source.Setting) Way {
	return Way{Name: "one scan", Why: why, Settings: settings}
}

// Choose asks the planner how the rows are best read. It reads none.
func (r *Rows) Choose(ctx context.Context, tx *source.Tx) (Way, error) {
	way, err := r.quickestWay(ctx, tx)
	if way.cutter == nil || err != nil {
		return way, err
	}
	if reads, err := tx.ReadsClock(ctx, r.Query.Select()); !reads {
		return way, err
	}
	return oneScan("the rows depend on the clock, and each connection has its own now()"), nil
}

func (r *Rows) quickestWay(ctx context.Context, tx *source.Tx) (Way, error) {
	q := r.Query
	switch {
	case q.SQL != "":
		return oneScan("the job has a query of its own"), nil
	case q.Own != nil: // its keys are sorted and joined, however few the planner expects
		capacity, err := tx.Capacity(ctx)
		return oneScan("the job has a query of its own", sortSettings(capacity)...), err
	case r.Estimate.Rows < MinParallelRows:
		return oneScan("there are few rows"), nil
	case q.AnyOrder:
		return r.chooseAnyOrder(ctx, tx)
	case len(q.Key) == 0:
		return oneScan("the report has no key"), nil
	default:
		return r.chooseSorted(ctx, tx, q)
	}
}

// whyAlone says why the rows cannot be shared among connections, or nothing if they can.
func (r *Rows) whyAlone(tx *source.Tx) string {
	switch {
	case r.Parallel < 2 || !tx.Session.HasSpare():
		return "there is no second connection"
	case hasInitPlan(r.Estimate):
		return "a subquery would be computed again for each slice"
	}
	return ""
}

func hasInitPlan(e source.Estimate) bool {
	return e.Role == "InitPlan" || slices.ContainsFunc(e.Inputs, hasInitPlan)
}

// streams reports whether a plan gives rows as it reads them, and does not first sort or group.
func streams(e source.Estimate) bool { return e.StartupCost < e.TotalCost/10 }

func (r *Rows) chooseAnyOrder(ctx context.Context, tx *source.Tx) (Way, error) {
	if why := r.whyAlone(tx); why != "" {
		return oneScan(why), nil
	} else if tx.Session.Pace.Busy(ctx) { // unlike slices, a sequential scan leaves their pages in the buffers
		return oneScan("other sessions need the source"), nil
	}
	whole, err := tx.Explain(ctx, r.Query.Select()) // a part has let go of the locks that show its partitions
	if err != nil {
		return Way{}, err
	}
	blocks, err := newBlockspace(ctx, tx, r.Query)
	if err != nil {
		return Way{}, err
	}
	if blocks != nil {
		if pays, err := slicingPays(ctx, tx, blocks, max(1, blocks.blocks/16), whole); pays || err != nil {
			return Way{Name: "slices of the table's pages", Why: "any order will do", cutter: blocks}, err
		}
	}
	if len(r.Query.Key) > 0 {
		if way, err := r.chooseSorted(ctx, tx, r.Query.inKeyOrder()); way.cutter != nil || err != nil {
			return way, err
		}
	}
	return oneScan("any order will do, and slices would cost more"), nil
}

// chooseSorted is for a query whose order the key makes total, so that no plan can change it.
func (r *Rows) chooseSorted(ctx context.Context, tx *source.Tx, q Query) (Way, error) {
	capacity, err := tx.Capacity(ctx)
	if err != nil {
		return Way{}, err
	}
	settings := sortSettings(capacity)
	var whole source.Estimate
	if err := tx.With(ctx, settings, func() (err error) { whole, err = tx.Explain(ctx, q.Select()); return err }); err != nil {
		return Way{}, err
	}
	if !streams(whole) {
		if maySort(whole, capacity) {
			return r.chooseSort(ctx, tx, q, settings, whole)
		}
		whole = r.Estimate
	}

	why := r.whyAlone(tx)
	switch {
	case !q.KeyOrdered && !q.KeyDescending:
		return oneScan("the rows are not in the order of the key"), nil
	case !streams(whole):
		return oneScan("the rows must first be sorted or grouped"), nil
	case why != "":
		return oneScan(why), nil
	}
	keys, err := newKeyspace(ctx, tx, q)
	if err != nil {
		return Way{}, err
	}
	way := oneScan("a condition on the key does not reach an index")
	err = tx.With(ctx, keySettings, func() error {
		pays, err := slicingPays(ctx, tx, keys, int(max(1, min(rangeBytes/(whole.Width+1), whole.Rows/4, maxSpan))), whole)
		if pays {
			way = Way{Name: "slices of the key", Why: "an index gives the rows in order", Settings: keySettings, cutter: keys.quickest()}
		}
		return err
	})
	return way, err
}

// chooseSort shares a sort between two connections, or else among the server's parallel workers.
// Those leave all the sending to one backend.
func (r *Rows) chooseSort(ctx context.Context, tx *source.Tx, q Query, settings []source.Setting, whole source.Estimate) (Way, error) {
	const why = "sorting the rows costs less than following an index"
	byOneKey := (q.KeyOrdered || q.KeyDescending) && len(q.Key) == 1 && !q.AnyOrder
	if byOneKey && whole.Rows*whole.Width < float64(scratch.Room()) && r.whyAlone(tx) == "" && tx.Session.Pace.Allows(ctx, 2) {
		way := Way{Name: "two halves of the key", Why: why, Settings: append(slices.Clip(settings), noWorkers)}
		err := tx.With(ctx, way.Settings, func() (err error) { way.halves, err = halve(ctx, tx, q); return err })
		if way.halves != nil || err != nil {
			return way, err
		}
	}
	if r.Parallel > 1 {
		settings = append(settings, eagerWorkers)
	}
	return oneScan(why, settings...), nil
}

// sortSettings tell the planner what an index scan costs an export. By default it takes a page
// that it has read before to be free. But one that has left the shared buffers is copied in again,
// which for a key that does not follow the heap, such as a random UUID, happens for most rows.
func sortSettings(c source.Capacity) []source.Setting {
	kilobytes := func(n int64) string { return strconv.FormatInt(n, 10) + "kB" }
	return []source.Setting{
		{Name: "effective_cache_size", Value: kilobytes(c.SharedBuffers)},
		{Name: "random_page_cost", Value: "1"},
		{Name: "work_mem", Value: kilobytes(max(c.WorkMem, min(sortMemory, c.MaintenanceWorkMem)))},
	}
}

// maySort reports whether a sort's temporary files stay well within bounds.
func maySort(e source.Estimate, c source.Capacity) bool {
	const rowOverhead = 24
	size := int64(min(e.Rows*(e.Width+rowOverhead), 1e18)) >> 10
	return size <= maxChosenSort && (c.TempFileLimit < 0 || 2*size <= c.TempFileLimit)
}

// slicingPays asks the planner about a real slice of size n, since its bounds do not reach the
// scan through every view.
func slicingPays(ctx context.Context, tx *source.Tx, c cutter, n int, whole source.Estimate) (bool, error) {
	upTo, err := c.next(ctx, tx, nil, n)
	if upTo == nil {
		return false, err
	}
	var cost, rows float64
	for _, query := range c.selects(nil, upTo) {
		part, err := tx.Explain(ctx, query)
		if err != nil {
			return false, err
		}
		cost, rows = cost+part.TotalCost, rows+part.Rows
	}
	if _, counted := c.(*keyspace); counted {
		rows = float64(n)
	}
	return cost/rows <= maxSliceCost*whole.TotalCost/whole.Rows, nil
}
