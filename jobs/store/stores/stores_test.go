package stores_test

import (
	"strings"
	"testing"

	"pgexport/jobs/store/stores"
	"pgexport/jobs/store/storetest"
)

func TestLocations(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	want := "file://" + dir + "/my%20files/a.csv"
	for _, location := range []string{"my files", " ./my files/ ", dir + "/my files", "file://" + dir + "/my%20files"} {
		if got := storetest.Open(t, location).Location("a.csv"); got != want {
			t.Errorf("%q gave %s, want %s", location, got, want)
		}
	}
	for location, advice := range map[string]string{
		"":             "want a directory",
		"gs://bucket":  "s3://bucket/prefix",
		"s3:/bucket":   "s3://bucket/prefix",
		"file://files": "want a directory",
		"~/exports":    "in full",
	} {
		_, err := stores.Open(t.Context(), location, 0o600)
		storetest.WantError(t, err, advice)
	}
}

func TestErrorsDoNotRepeatCredentials(t *testing.T) {
	_, err := stores.Open(t.Context(), "ftp://key:sec/ret@localhost/x", 0o600)
	if err == nil || strings.Contains(err.Error(), "sec/ret") {
		t.Errorf("got %v", err)
	}
}
