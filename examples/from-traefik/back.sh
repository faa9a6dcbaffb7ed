nomad job stop ingress
nomad job run -detach traefik.nomad.hcl
