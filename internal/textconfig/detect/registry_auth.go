package detect

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/nomad/jobspec"
)

// registryAuthKeys are the driver config keys for registry authentication.
var registryAuthKeys = []string{"auth", "auth_soft_fail"}

// hasCredentialsFor reports whether the credentials of u are known to belong to the registry of image. A driver sends
// credentials to whichever registry the image names.
func (u *UnmanagedTraefik) hasCredentialsFor(image string) bool {
	vars := collectDeclaredVariables(u.Group, u.Task)
	knownRegistries := []string{parseRegistryHost(expandVariables(jobspec.GetString(u.Task.Config, "image"), vars))}
	for _, auth := range getConfigBlocks(u.Task.Config, "auth") {
		if server := expandVariables(jobspec.GetString(auth, "server_address"), vars); server != "" {
			knownRegistries = append(knownRegistries, parseRegistryHost(server+"/"))
		}
	}
	return slices.Contains(knownRegistries, parseRegistryHost(image))
}

// LeaksCredentials reports whether the managed task has the credentials of u and an image from another registry.
func (u *UnmanagedTraefik) LeaksCredentials(task *api.Task) bool {
	unmanagedAuth := u.copyPortableConfig(registryAuthKeys)["auth"]
	return unmanagedAuth != nil && jobspec.Equal(task.Config["auth"], unmanagedAuth) &&
		!u.hasCredentialsFor(jobspec.GetString(task.Config, "image"))
}

// RemoveRegistryAuth removes the registry credentials from the driver config of task.
func RemoveRegistryAuth(task *api.Task) {
	for _, key := range registryAuthKeys {
		delete(task.Config, key)
	}
}

// parseRegistryHost returns the registry host of image. If the host depends on a variable, the result contains the
// unexpanded variable.
func parseRegistryHost(image string) string {
	const dockerHub = "docker.io"
	if _, rest, hasScheme := strings.Cut(image, "://"); hasScheme {
		image = rest
	}
	host, _, hasPath := strings.Cut(image, "/")
	switch lower := strings.ToLower(host); {
	case strings.HasPrefix(host, "${"):
		return host
	case !hasPath, lower != "localhost" && !strings.ContainsAny(host, ".:$"), lower == "index."+dockerHub, lower == "registry-1."+dockerHub:
		return dockerHub
	default:
		return lower
	}
}
