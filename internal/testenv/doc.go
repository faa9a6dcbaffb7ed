// Package testenv runs real Nomad, Consul and Traefik processes for the tests, the demo and the benchmark.
//
// With zero [Options], [Start] creates a control plane on loopback, which does not require root. It accepts and plans
// jobs but runs none. With Options.Nodes, it creates a complete cluster in dedicated Linux namespaces, which has no
// external route and can run concurrently with other clusters. [NewConsul] creates a standalone Consul agent.
//
//	c, err := testenv.Start(ctx, testenv.Options{Nodes: 3})
//	defer c.Close()
//	_, err = c.StartBackend(ctx, "db")
//	w, err := tf.New(ctx, providerPath, c.Env()...)
//	err = w.Write(`resource "ingress_job" "this" {` + "\n" + c.JobSettings("raw_exec") + `} ...`)
//	err = w.Run(ctx, "apply").Err
//	name, err := testenv.ReadGreeting(ctx, c.Nodes()[0].Address(3000))
//
// Tests use the wrappers in package fixture:
//
//	c := fixture.Start(t, testenv.Options{Nodes: 1})
//	job := c.NewJobName()
//	db := c.AddBackend(fixture.UniqueName("db"))
//	port := fixture.AllocatePort()
//	w := c.NewWorkspace().Write(config, job, c.JobSettings("raw_exec"), db, port)
//	w.Apply()
//	c.RequireReachable(port, db)
//	w.RequireEmptyPlan()
//
// All processes, mounts, network interfaces, cgroups and files are removed when the calling process exits, even on
// SIGKILL. Package program documents how executables are located.
package testenv
