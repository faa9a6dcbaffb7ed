for registry in registry.terraform.io registry.opentofu.org; do
  mirror=~/.terraform.d/plugins/$registry/terraformprovideringress/ingress
  mkdir -p "$mirror"
  cp terraform-provider-ingress_*.zip "$mirror"
done
