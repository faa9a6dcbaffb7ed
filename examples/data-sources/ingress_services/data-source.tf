data "ingress_services" "all" {
  job = "ingress"
}

# What a load balancer needs: a listener for each service, and its targets.
output "listeners" {
  value = {
    for name, service in data.ingress_services.all.services :
    name => { port = service.port, targets = service.addresses }
  }
}
