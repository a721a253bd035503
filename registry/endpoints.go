package registry

import (
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// requireUsableEndpoints refuses a plan that would give the program an endpoint that it cannot call. A pool
// in force with no name that the handling accepts is left alone, since the program reads those names itself.
func (d *decoder) requireUsableEndpoints(p plan, old map[string]*loaded) {
	for _, name := range slices.Sorted(maps.Keys(d.validators)) {
		validate := d.validators[name]
		_, _, inForce := innermostPool(old[name].steps)
		if !slices.ContainsFunc(inForce, func(e balancer.Endpoint) bool { return validate(e.Name) == nil }) {
			continue
		}
		s, field, endpoints := innermostPool(p.pipelines[name])
		if s == nil {
			d.failf(p.at, "gives %s no pool, but the program is using its endpoints", plain(name))
			continue
		}
		var problems check.Problems
		for i, e := range endpoints {
			if err := validate(e.Name); err != nil {
				problems.Addf(fmt.Sprintf("%s[%d].Name", field, i), "%v", err)
			}
		}
		for _, err := range check.Split(problems.Err()) {
			d.invalid(s.at, s.options.Type(), err)
		}
	}
}

// innermostPool returns the step whose choice the operation sees, or nil, and its endpoints with the name of their field.
func innermostPool(steps []step) (_ *step, field string, _ []balancer.Endpoint) {
	for i := range slices.Backward(steps) {
		switch o := steps[i].options.Interface().(type) {
		case balancerOptions:
			return &steps[i], "Endpoints", o.Endpoints
		case standardOptions:
			if o.Pool != nil {
				return &steps[i], "Pool.Endpoints", o.Pool.Endpoints
			}
		}
	}
	return nil, "", nil
}
