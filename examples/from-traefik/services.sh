ingressctl generate --from-job traefik --services > ingress.tf
terraform apply -auto-approve
