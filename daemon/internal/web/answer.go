package web

import (
	"crypto/rand"
	"encoding/json"
	"math"
	"net/http"

	"pgexport/daemon/internal/templates"
	"pgexport/jobs"
)

// reason is why an answer is not the file. A job's status of failed, cancelled
// or expired is one too.
type reason string

const (
	notReady    reason = "not_ready"
	unknownLink reason = "unknown_link"
	linkLapsed  reason = "link_lapsed"
	fileMissing reason = "file_missing"
	fileDamaged reason = "file_damaged"
	otherStore  reason = "other_store"
	busy        reason = "busy"
	unavailable reason = "unavailable"
)

func (why reason) code() int {
	switch why {
	case notReady:
		return http.StatusConflict
	case unknownLink:
		return http.StatusForbidden
	case fileDamaged:
		return http.StatusInternalServerError
	case otherStore, busy, unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusGone
	}
}

// refuse says why there is no file, as a page or as JSON.
func (v *visit) refuse(why reason, found jobs.Link) {
	code := why.code()
	switch code {
	case http.StatusConflict:
		v.w.Header().Set("Retry-After", "1")
	case http.StatusServiceUnavailable:
		v.w.Header().Set("Retry-After", "5")
	}
	if why == linkLapsed {
		found = jobs.Link{} // its holder has no more right to the job's details
	}
	if wantsPage(v.r) && !v.statusOnly {
		page := pageOf(found)
		page.Reason = string(why)
		v.page(code, templates.Unavailable, page)
		return
	}
	body := struct {
		Reason reason `json:"reason"`
		*progress
	}{Reason: why}
	if found.Known {
		body.progress = new(progressOf(found))
	}
	v.json(code, body)
}

// fail is refuse for what an operator should hear of.
func (v *visit) fail(why reason, found jobs.Link, err error) {
	if v.r.Context().Err() != nil {
		// The client has left. Returning would send it an empty 200 if it
		// had only closed its own half of the connection.
		panic(http.ErrAbortHandler)
	}
	v.Log.Error("cannot serve a link", "job", found.JobID, "reason", string(why), "error", err)
	v.refuse(why, found)
}

func (v *visit) page(code int, name string, page templates.Page) {
	page.Nonce = rand.Text()
	body, err := v.Templates.Page(name, page)
	if err != nil {
		v.Log.Error("cannot render a page", "error", err)
		v.send(http.StatusInternalServerError, "text/plain; charset=utf-8", []byte("This page cannot be shown.\n"))
		return
	}
	v.w.Header().Set("Content-Security-Policy", pagePolicy(page.Nonce))
	v.send(code, "text/html; charset=utf-8", body)
}

func (v *visit) json(code int, body any) {
	v.w.Header().Set("Content-Type", "application/json")
	v.writeHeader(code)
	_ = json.NewEncoder(v.w).Encode(body) // fails only when the client has left
}

func (v *visit) send(code int, contentType string, body []byte) {
	v.w.Header().Set("Content-Type", contentType)
	v.writeHeader(code)
	_, _ = v.w.Write(body) // fails only when the client has left
}

func (v *visit) writeHeader(code int) {
	if !v.statusOnly {
		v.Count(code)
	}
	v.w.WriteHeader(code)
}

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
