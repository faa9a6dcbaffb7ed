# Volumes keep Traefik on one node, and its image, built at home, names no program.
job "JOB" {
  group "proxy" {
    network {
      mode = "bridge"
      port "web" { static = 80 }
    }

    volume "certificates" {
      type   = "host"
      source = "certificates"
    }

    volume "logs" {
      type            = "host"
      source          = "logs"
      access_mode     = "single-node-single-writer"
      attachment_mode = "file-system"
    }

    volume "cache" {
      type            = "csi"
      source          = "cache"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "traefik" {
      driver = "docker"
      config {
        image   = "registry.example/edge:7"
        command = "/bin/traefik"
        args    = ["--entryPoints.web.address", ":80"]
      }

      volume_mount {
        volume      = "certificates"
        destination = "/certificates"
      }

      resources {
        memory     = 32
        memory_max = 200
      }
    }
  }
}
