package acceptance

import (
	nomad "github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/fixture"
)

func testErrorNamesHostVolume(s *testJob) {
	fixture.SkipUnlessSlow(s.t)
	job := s.register().GetJob(s.job)
	job.TaskGroups[0].Volumes = map[string]*nomad.VolumeRequest{"certs": {Name: "certs", Type: "host", Source: "certs", ReadOnly: true}}
	_, _, err := s.Nomad.Jobs().Register(job, nil)
	fixture.NoError(s.t, err)

	rules := s.readPolicy("nomad-service.hcl")
	w := s.NewWorkspace(s.createNomadTokenEnv(rules)).Write(s.formatService("mounted", fixture.AllocatePort(), "wait = false"))
	s.requireDiagnostic(w.TryRun("apply").Errors, "Permission denied", `mount-readonly on the host volume "certs"`)

	w.Env = append(w.Env, s.createNomadTokenEnv(rules+`host_volume "certs" { capabilities = ["mount-readonly"] }`))
	w.Apply()
}

// testErrorNamesDisabledRegistration changes the cluster's scheduler configuration, so it must not run in parallel.
func testErrorNamesDisabledRegistration(s *testJob) {
	fixture.SkipUnlessSlow(s.t)
	setRejectRegistration := func(on bool) {
		_, _, err := s.Nomad.Operator().SchedulerSetConfiguration(&nomad.SchedulerConfiguration{RejectJobRegistration: on}, nil)
		fixture.NoError(s.t, err)
	}
	setRejectRegistration(true)
	defer setRejectRegistration(false)
	w := s.NewWorkspace(s.createNomadTokenEnv(s.readPolicy("nomad-job.hcl"))).Write(s.formatJob())
	s.requireDiagnostic(w.TryRun("apply").Errors, "Nomad rejected the change", "disabled by the scheduler configuration")
}
