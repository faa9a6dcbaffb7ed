nomad job stop traefik
terraform apply -auto-approve
