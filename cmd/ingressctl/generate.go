package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/spf13/cobra"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/client"
	"github.com/terraformprovideringress/terraform-provider-ingress/internal/generate"
)

type generateOptions struct {
	jobName, namespace, group string
	withServices              bool
	timeout                   time.Duration
}

func newGenerateCommand() *cobra.Command {
	var options generateOptions
	command := &cobra.Command{
		Use:   "generate --from-job NAME",
		Short: "Print the Terraform resources that replace a hand-written Traefik job",
		Long: `Print the Terraform resources that replace a hand-written Traefik job. It changes nothing in the cluster.

Secrets become sensitive variables. Standard error lists what could not be read or carried over.
The exit code is 1 if that may include access control, and 2 if the command failed.`,
		Example: "  ingressctl generate --from-job traefik > ingress.tf",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return runGenerate(command, options) },
	}
	flags := command.Flags()
	flags.StringVar(&options.jobName, "from-job", "", "the Nomad job that runs Traefik")
	flags.StringVar(&options.namespace, "namespace", "", `the job's namespace (default $NOMAD_NAMESPACE, or "default")`)
	flags.StringVar(&options.group, "group", "", "the task group to convert, if several run Traefik")
	flags.BoolVar(&options.withServices, "services", false, "also print an ingress_service for each tagged app that one can express")
	flags.DurationVar(&options.timeout, "timeout", time.Minute, "the timeout for reading the job and the catalogs, including retries")
	cobra.CheckErr(command.MarkFlagRequired("from-job"))
	return command
}

func runGenerate(command *cobra.Command, options generateOptions) error {
	ctx, cancel := context.WithTimeout(command.Context(), options.timeout)
	defer cancel()
	input, err := readInput(ctx, options)
	if err != nil {
		return err
	}
	result := generate.Convert(input)
	if _, err := command.OutOrStdout().Write(result.HCL); err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	for _, finding := range result.Findings {
		command.PrintErrln(finding)
	}
	if result.MayLoseAccessControl() {
		return errAccessControl
	}
	return nil
}

// readInput reads the job, and the catalogs that its Traefik reads. A catalog that fails is reported with the result.
func readInput(ctx context.Context, options generateOptions) (generate.Input, error) {
	input := generate.Input{Group: options.group, WithServices: options.withServices}
	connection := client.NewNomad(client.NomadConfig{Namespace: options.namespace})
	nomad, err := connection.Client()
	if err != nil {
		return input, fmt.Errorf("cannot configure the Nomad client: %w", err)
	}
	input.Job, err = client.Retry(ctx, func() (*api.Job, error) {
		job, _, err := nomad.Jobs().Info(options.jobName, (&api.QueryOptions{Namespace: connection.Namespace()}).WithContext(ctx))
		return job, err
	})
	if client.StatusCode(err) == http.StatusNotFound {
		return input, fmt.Errorf("there is no job %q in the namespace %q. Check --from-job and --namespace",
			options.jobName, connection.Namespace())
	} else if err != nil {
		return input, fmt.Errorf("cannot read the job %q: %w. Check NOMAD_ADDR, and that NOMAD_TOKEN has read-job", options.jobName, err)
	}
	for _, catalog := range generate.ListCatalogs(input.Job, options.group) {
		apps, err := listApps(ctx, nomad, catalog)
		input.Apps = append(input.Apps, apps...)
		if err != nil {
			input.CatalogErrors = append(input.CatalogErrors, err.Error())
		}
	}
	return input, nil
}
