package testenv

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/terraformprovideringress/terraform-provider-ingress/internal/testenv/program"
)

// Images loaded on each node when Options.Docker is set. Nodes cannot reach a registry, so the images are built from
// the test environment's executables, whose versions may differ from the tags.
const (
	TraefikImage = "traefik:v3.7.13"
	ConsulImage  = "hashicorp/consul:1.14.11"
	pauseImage   = "lab/pause:1"
)

// importImageScript builds an image from an executable, BusyBox utilities, and the shared libraries in the remaining
// arguments. As in the official images, the entrypoint accepts either the executable's arguments or a complete command
// line.
const importImageScript = `
	image=$1 program=$2 name=${2##*/} command=$3 busybox=$4 tools=$5; shift 5
	cd "$(mktemp -d -p /run)"
	mkdir -p bin usr/local/bin tmp
	for file; do mkdir -p ".${file%/*}"; ln -s "$file" ".$file"; done
	ln -s "$program" "usr/local/bin/$name"
	cp "$busybox" bin/busybox
	for tool in $tools; do ln bin/busybox "bin/$tool"; done
	cat >entrypoint.sh <<-SCRIPT
		#!/bin/sh
		case \$1 in $name | sh | /*) exec "\$@" ;; esac
		exec $name "\$@"
	SCRIPT
	chmod -R a+rx .
	tar --create --dereference . | docker import --change 'ENTRYPOINT ["/entrypoint.sh"]' --change "CMD $command" - "$image"`

func (c *Cluster) startDocker(ctx context.Context, n *Node) error {
	busybox, err := program.Busybox.Find(ctx)
	if err != nil {
		return err
	}
	// Mount a tmpfs on /etc/docker so that dockerd neither reads nor modifies the host's configuration.
	dockerd, err := startDaemon(n.sandbox.newCommand(ctx, "sh", "-ec", `
		mkdir -p /etc/docker; mount -t tmpfs tmpfs /etc/docker
		exec dockerd --data-root /run/node/docker --exec-opt native.cgroupdriver=cgroupfs`), filepath.Join(n.Dir, "docker.log"))
	if err != nil {
		return err
	}
	err = dockerd.waitUntil(ctx, "Docker on "+n.Name, func() error {
		_, err := n.RunShell(ctx, "docker version")
		return err
	})
	if err != nil {
		return err
	}

	for _, image := range []struct{ name, program, command string }{
		{TraefikImage, c.TraefikPath, `["traefik"]`},
		{ConsulImage, c.ConsulPath, `["version"]`},
		{pauseImage, busybox, `["sh", "-c", "trap exit TERM; busybox sleep 2000000000 & wait"]`},
	} {
		args := []string{image.name, image.program, image.command, busybox, strings.Join(shellUtilities, " ")}
		args = append(args, listSharedLibraries(ctx, image.program, busybox)...)
		if _, err := n.RunShell(ctx, importImageScript, args...); err != nil {
			return err
		}
	}
	return nil
}
