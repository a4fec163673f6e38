package daemon

import (
	"context"

	"pgexport/jobs/export"
)

// Explain says how a daemon with that configuration would read a job now. It changes nothing.
func Explain(ctx context.Context, config Config, id string) ([]export.Explanation, error) {
	pools, err := connect(config)
	if err != nil {
		return nil, err
	}
	defer pools.close()

	spec, err := (&shared{connections: pools, config: config}).plan(ctx, id, false)
	if err != nil {
		return nil, err
	}
	return spec.Plan.Explain(ctx, pools.sourceOf(spec.Plan), spec.Parallel)
}
