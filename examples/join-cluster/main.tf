# Forms a Consul cluster from agents that run but know nothing of each other. It replaces this:
#
#   resource "terraform_data" "join" {
#     for_each = toset(concat(var.servers, var.clients))
#
#     provisioner "local-exec" {
#       command = <<-EOT
#         for try in $(seq 60); do
#           consul join -http-addr=${each.key}:8500 ${join(" ", var.servers)} && break
#           sleep 5
#         done
#       EOT
#     }
#   }
#
# That loop exits 0 when every try has failed, is content when a server has reached only itself,
# and never runs again for an agent that has lost its cluster.

terraform {
  required_providers {
    ingress = { source = "terraformprovideringress/ingress", version = "~> 0.3.0" }
  }
}

variable "servers" {
  description = "IP addresses of the Consul servers."
  type        = list(string)
}

variable "clients" {
  description = "IP addresses of the Consul clients."
  type        = list(string)
  default     = []
}

variable "clients_leave" {
  description = "Whether a client that is taken off the list leaves the cluster, which shuts its agent down."
  type        = bool
  default     = false
}

# With for_each a resource stays with its agent when the list changes. An agent that is still
# booting is waited for. To make the machines in the same apply, use a map from their names to
# their addresses, since the keys must be known at plan.
resource "consul_join" "server" {
  provider = ingress
  for_each = toset(var.servers)

  agent           = each.value
  addresses       = var.servers
  wait_for_leader = true
}

resource "consul_join" "client" {
  provider   = ingress
  for_each   = toset(var.clients)
  depends_on = [consul_join.server]

  agent            = each.value
  addresses        = var.servers
  leave_on_destroy = var.clients_leave
}

output "nodes" {
  description = "Node names of the agents that have joined."
  value       = [for agent in merge(consul_join.server, consul_join.client) : agent.node_name]
}
