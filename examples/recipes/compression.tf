resource "ingress_service" "blog" {
  pool        = ingress_pool.main.name
  name        = "blog"
  hosts       = ["blog.example.com"]
  middlewares = ["compress@file"]
}
