workspace(name = "nodekit")

load("//tools/rules:compat.bzl", "compat_repositories")
load("//tools/rules:go_mod.bzl", "go_mod")
load("//tools/rules:helm.bzl", "helm_repository")

compat_repositories(__embedded_dir__)

helm_repository(name = "helm")

# One repository for each `require` in go.mod, rules_go among them.
go_mod(name = "go_mod")

load("@go_mod//:deps.bzl", "go_modules")
load("@go_mod//:host.bzl", "GOROOT")

go_modules()

load("@io_bazel_rules_go//go:deps.bzl", "go_local_sdk", "go_register_toolchains", "go_rules_dependencies")

go_rules_dependencies()

go_local_sdk(
    name = "go_sdk",
    path = GOROOT,
)

go_register_toolchains()
