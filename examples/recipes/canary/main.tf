resource "ingress_service" "shop" {
  pool          = "main"
  name          = "shop"
  hosts         = ["shop.example.com"]
  sticky_cookie = "shop"

  split = [
    { destination = "shop", weight = 90 },
    { destination = "shop-canary", weight = 10 },
  ]
}
