// Package acme defines what the provider, the pools and an issuer exchange, and makes their decisions. It does no I/O.
//
//	provider --- Settings ----------------------> issuer
//	provider --- Issuer ------------------------> pools
//	pools ------ Requests ----------------------> issuer
//	issuer ----- a Record for each name --------> pools
//	issuer ----- Status, in its task directory -> provider
//
// All but the last are Nomad variables. Times are Unix seconds. Traefik interprets this package with Yaegi, so the
// restrictions in the documentation of package plugin apply, and no type that is encoded has a method.
package acme
