// Command install installs executables for the make targets. With tool names as arguments, it installs each tool and
// prints its path. With no arguments, it installs all executables that the tests require.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// tools lists the installable tools. Generating the docs requires a Terraform version that supports resource identities
// and list resources.
var tools = []program.Program{program.TerraformWithQuery, program.GolangciLint, program.Actionlint, program.Goreleaser}

func main() {
	log.SetFlags(0)
	if err := installPrograms(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func installPrograms(ctx context.Context, names []string) error {
	if len(names) == 0 {
		additional := []program.Program{program.Terraform, program.TerraformWithQuery, program.Tofu, program.Traefik2, program.Traefik3}
		return program.InstallAll(ctx, append(program.ClusterPrograms(), additional...)...)
	}
	for _, name := range names {
		i := slices.IndexFunc(tools, func(p program.Program) bool { return p.Name == name })
		if i < 0 {
			return fmt.Errorf("unknown tool %q", name)
		}
		path, err := tools[i].Install(ctx)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
