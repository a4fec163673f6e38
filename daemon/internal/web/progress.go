package web

import (
	"math"

	"pgexport/daemon/internal/templates"
	"pgexport/jobs"
)

func underWay(l jobs.Link) bool { return l.Status == jobs.Queued || l.Status == jobs.Running }

// progress is the JSON form of a job.
type progress struct {
	Status        jobs.Status `json:"status"`
	RowsDone      int64       `json:"rows_done"`
	RowsEstimated *int64      `json:"rows_estimated"`
	BytesDone     int64       `json:"bytes_done"`
	Percent       int         `json:"percent,omitempty"`
	SecondsLeft   int         `json:"seconds_left,omitempty"`
	ErrorCode     string      `json:"error_code,omitempty"`
}

func progressOf(l jobs.Link) progress {
	p := progress{
		Status:        l.Status,
		RowsDone:      l.RowsDone,
		RowsEstimated: l.RowsEstimated,
		BytesDone:     l.BytesDone,
		ErrorCode:     l.ErrorCode,
	}
	switch {
	case l.Status == jobs.Done:
		p.Percent = 100
	// The estimate is the planner's. Once it is overtaken, nothing is known.
	case l.Status == jobs.Running && l.RowsDone > 0 && l.RowsEstimated != nil && l.RowsDone <= *l.RowsEstimated:
		share := float64(l.RowsDone) / float64(*l.RowsEstimated)
		p.Percent = min(max(int(100*share), 1), 99)
		p.SecondsLeft = int(math.Ceil(l.RunningSeconds * (1 - share) / share))
	}
	return p
}

func pageOf(l jobs.Link) templates.Page {
	p := progressOf(l)
	return templates.Page{
		Status:    string(l.Status),
		ErrorCode: l.ErrorCode,
		FileName:  l.FileName,
		Rows:      l.RowsDone,
		Percent:   p.Percent,
		Seconds:   p.SecondsLeft,
	}
}
