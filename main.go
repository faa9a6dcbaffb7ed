// Command terraform-provider-ingress serves the provider to Terraform.
package main

import (
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/provider"
)

// version is set at link time by the release build.
var version = "dev"

func main() {
	debug := flag.Bool("debug", false, "run standalone for a debugger, and print the TF_REATTACH_PROVIDERS value")
	flag.Parse()

	var options []tf6server.ServeOpt
	if *debug {
		options = append(options, tf6server.WithManagedDebug())
	}
	if err := provider.Serve("registry.terraform.io/terraformprovideringress/ingress", version, options...); err != nil {
		log.Fatal(err)
	}
}
