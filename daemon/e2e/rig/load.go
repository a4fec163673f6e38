package rig

import "pgexport/sql/pgtest"

// Peaks are the most attempts that ever ran at once in the regular lane.
type Peaks struct {
	All    int `json:"all"`
	Tenant int `json:"tenant"`
	Job    int `json:"job"` // in either lane
}

// Peaks replays the audit trail, so no moment is missed. The ids order it: a
// claim that could see that an attempt had ended has a later id than that end.
func (s *Site) Peaks() Peaks {
	s.T.Helper()
	return pgtest.Value[Peaks](s.T, s.App, `
		WITH event AS (
			SELECT e.id, job_id, tenant_id, kind, detail ->> 'lane' AS lane,
			       lag(kind) OVER job AS previous_kind, lag(detail ->> 'lane') OVER job AS previous_lane
			FROM pgexport.export_events e JOIN pgexport.export_jobs j ON j.id = e.job_id
			WHERE kind IN ('started', 'attempt_failed', 'handed_back', 'finished')
			WINDOW job AS (PARTITION BY job_id ORDER BY e.id)
		), step AS (
			SELECT id, job_id, tenant_id, coalesce(lane, previous_lane) = 'regular' AS regular,
			       CASE kind WHEN 'started' THEN 1 ELSE -1 END AS change
			FROM event WHERE 'started' IN (kind, previous_kind)
		), running AS (
			SELECT sum(change) FILTER (WHERE regular) OVER (ORDER BY id) AS in_all,
			       sum(change) FILTER (WHERE regular AND tenant_id IS NOT NULL) OVER (PARTITION BY tenant_id ORDER BY id) AS of_tenant,
			       sum(change) OVER (PARTITION BY job_id ORDER BY id) AS of_job
			FROM step
		)
		SELECT jsonb_build_object('all', max(in_all), 'tenant', max(of_tenant), 'job', max(of_job)) FROM running`)
}

// InsertMany queues n jobs of one report and tenant.
func (s *Site) InsertMany(n int, report, tenant string) {
	s.T.Helper()
	s.App.Exec(s.T, "INSERT INTO pgexport.export_jobs (report, tenant_id) SELECT $2, $3 FROM generate_series(1, $1)", n, report, tenant)
}

func (s *Site) WaitUntilAllDone() {
	s.T.Helper()
	WaitUntilTrue(s.T, s.App, "SELECT bool_and(status = 'done') FROM pgexport.export_jobs")
}
