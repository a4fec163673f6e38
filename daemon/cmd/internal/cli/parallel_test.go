package cli

import (
	"testing"

	"pgexport/jobs/source/pace"
)

func TestParallelIsAutoOrANumber(t *testing.T) {
	for text, want := range map[string]parallel{"auto": parallel(pace.Auto), "1": {1, 1}, "12": {12, 12}, "0": {}, "-1": {}, "": {}, "2.5": {}, "many": {}} {
		var got parallel
		if err := got.UnmarshalText([]byte(text)); (err == nil) != (want.Most > 0) || got != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
