package cli

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"pgexport/jobs"
)

// session is a command's connection to the job table.
type session struct {
	*jobs.DB
	access jobs.Access
}

func (f databaseFlags) connect(ctx context.Context) (*session, error) {
	config, err := f.database()
	if err != nil {
		return nil, err
	}
	s := new(session)
	if s.DB, err = jobs.Connect(config, 2); err != nil {
		return nil, err
	}
	if err = s.CheckSchema(ctx); err == nil {
		s.access, err = s.Access(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// needs is the error for a login that lacks a level.
func (s *session) needs(level, what string) error {
	return exitf(exitNotAllowed, "%s needs the %s level. Have the schema's owner run: %s", what, level, grant(s.access.Login, level))
}

func grant(login, level string) string {
	return fmt.Sprintf("SELECT pgexport.grant_access('%s', '%s');", strings.ReplaceAll(login, "'", "''"), level)
}

// shortID is how much of an id listings show, and commands need.
const shortID = 8

var idPrefix = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}(-?[0-9a-f]){0,%d}-?$`, shortID, 32-shortID))

// job finds a job by its id, or the start of it.
func (s *session) job(ctx context.Context, id string) (jobs.Job, error) {
	id = strings.ToLower(strings.TrimSpace(id))
	if !idPrefix.MatchString(id) {
		return jobs.Job{}, exitf(exitUsage, "%q is not a job's id, or its first %d characters; `pgexport jobs` lists them", id, shortID)
	}
	found, err := s.Find(ctx, id)
	switch {
	case err != nil:
		return jobs.Job{}, err
	case len(found) == 0:
		return jobs.Job{}, exitf(exitUsage, "there is no job %s; `pgexport jobs` lists them", id)
	case len(found) > 1:
		return jobs.Job{}, exitf(exitUsage, "%s starts several ids; give one of %s", id, strings.Join(ids(found), ", "))
	}
	return found[0], nil
}

func ids(states []jobs.Job) []string {
	ids := make([]string, len(states))
	for i, job := range states {
		ids[i] = job.ID
	}
	return ids
}

type reports []jobs.Report

func (all reports) find(name string) (jobs.Report, bool) {
	i := slices.IndexFunc(all, func(r jobs.Report) bool { return r.Name == name })
	if i < 0 {
		return jobs.Report{}, false
	}
	return all[i], true
}

// choices words what could have been named instead of an unknown report.
func (all reports) choices() string {
	const most = 30
	if len(all) == 0 {
		return "pgexport.export_reports is empty"
	}
	var names []string
	for _, r := range all[:min(len(all), most)] {
		names = append(names, r.Name)
	}
	if len(all) > most {
		names = append(names, "and more in pgexport.export_reports")
	}
	return "the reports are " + strings.Join(names, ", ")
}
