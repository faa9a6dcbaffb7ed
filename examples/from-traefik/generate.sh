ingressctl generate --from-job traefik > ingress.tf
