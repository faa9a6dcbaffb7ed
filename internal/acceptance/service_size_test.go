package acceptance

import (
	"fmt"
	"testing"
)

func TestAccService_AllowedCIDRsLimit(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	formatAllowList := func(hundreds int) string {
		const list = `allowed_cidrs = [for p in setproduct(range(%d), range(100)) : "10.${p[0]}.${p[1]}.0/24"]`
		return s.formatService("db", 5432, fmt.Sprintf(list, hundreds))
	}
	w := s.NewWorkspace().Write(formatAllowList(30))
	s.requireApplyRejected(w, "Too many addresses", "allowed_cidrs", "3000 entries", "limit is 1000")
	w.Write(formatAllowList(2)).Apply()
	w.RequireEmptyPlan()
}

// The name has the digits of the placeholder that replaces a template action while a configuration is parsed.
func TestAccService_LifecycleWithNumericName(t *testing.T) {
	t.Parallel()
	s := newTestJob(t, controlPlane.Get(t)).register()
	const name, attributes = "707007707", "name = %q\nport = %d"
	w := s.NewWorkspace().Write(s.formatLabeledService("digits", attributes, name, 5432))
	w.Apply()
	w.Run("state", "rm", "ingress_service.digits")
	w.Import("ingress_service.digits", s.job+"/"+name)
	w.Write(s.formatLabeledService("digits", attributes, name, 5433)).Apply()
	s.requireServices(map[string]int{name: 5433})
	w.RequireEmptyPlan()
	w.Destroy()
	s.requireServices(map[string]int{})
}
