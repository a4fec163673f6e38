package console

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"pgexport/jobs/queue"
	"pgexport/sql"
)

const maxEvents = 100

// The columns that each part of a job's page shows. A column that is not named here is not shown.
var sections = map[string][]string{
	"request": strings.Fields(`report parts query query_params query_columns tenant_id requested_by app_role params filters columns labels
		column_formats order_by format compression options file_name priority notify_email attach_file skip_if_empty idempotency_key
		metadata schedule feed created_at run_at`),
	"outcome": strings.Fields(`attempts max_attempts worker started_at finished_at as_of expires_at erased_at file_location file_sha256
		warnings sequence is_full acknowledged_at`),
	"delivery": {"destination", "delivery_status", "delivered_at"},
}

var phases = []struct{ key, name string }{
	{"waiting_seconds", "Waiting in the queue"}, {"first_row_seconds", "Until the first row"}, {"reading_seconds", "Waiting for the source"},
	{"paced_seconds", "Leaving room for others"}, {"writing_seconds", "Encoding and storing"},
}

type jobView struct {
	queue.Job
	Events, Downloads []queue.Happening
	SQL, NoSQL        string
	fields            []queue.Field
	seconds           map[string]float64
}

func (v *visit) job(ctx context.Context) error {
	found, err := v.find(ctx)
	if err != nil {
		return err
	} else if len(found) != 1 {
		return refusal{http.StatusNotFound, "There is no such job. One that has ended is kept only as long as the setting history says."}
	}
	page := jobView{Job: found[0]}
	err = inTurn(
		func() (err error) { page.fields, err = v.db.Fields(ctx, page.ID); return },
		func() (err error) { page.seconds, err = v.db.TimeSpent(ctx, page.ID); return },
		func() (err error) { page.Events, err = v.db.Happenings(ctx, page.ID, false, maxEvents); return },
		func() (err error) { page.Downloads, err = v.db.Happenings(ctx, page.ID, true, maxEvents); return },
	)
	if err != nil {
		return err
	}
	// The page matters most when the request no longer fits its report.
	if page.SQL, err = v.db.JobSQL(ctx, page.ID); sql.State(err) != "" {
		page.NoSQL = message(err)
	} else if err != nil {
		return err
	}
	v.View, v.Tab, v.Title = page, "jobs", "Job "+page.ID[:8]
	v.Live = !page.Ended() || page.DeliveryStatus == "pending"
	v.show(http.StatusOK, "job")
	return nil
}

func (j jobView) Section(name string) (fields []queue.Field) {
	for _, column := range sections[name] {
		i := slices.IndexFunc(j.fields, func(f queue.Field) bool { return f.Name == column })
		if i < 0 {
			continue
		}
		field := j.fields[i]
		if t, err := time.Parse(time.RFC3339, field.Value); err == nil && (strings.HasSuffix(column, "_at") || column == "as_of") {
			field.Value = moment(t)
		}
		fields = append(fields, field)
	}
	return fields
}

func (j jobView) Erased() bool {
	return slices.ContainsFunc(j.fields, func(f queue.Field) bool { return f.Name == "erased_at" })
}

func (j jobView) Retryable() bool {
	return j.Ended() && j.Status != queue.Done && j.Sequence == 0 && !j.Erased()
}

func (j jobView) Redeliverable() bool {
	return j.Status == queue.Done && j.DeliveryStatus != "" && j.DeliveryStatus != "skipped"
}

func (j jobView) Percent() int64 {
	done, total := j.Progress()
	if total <= 0 {
		return 0
	}
	return min(99, 100*done/total)
}

type share struct {
	Name     string
	Took, Of time.Duration
}

func (j jobView) Shares() (shares []share) {
	var all time.Duration
	for _, phase := range phases {
		if seconds, known := j.seconds[phase.key]; known {
			took := time.Duration(seconds * float64(time.Second))
			shares, all = append(shares, share{Name: phase.name, Took: took}), all+took
		}
	}
	for i := range shares {
		shares[i].Of = all
	}
	return shares
}
