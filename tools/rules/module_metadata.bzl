"""Names a Go module to rules_go, which records it in the binaries that link it, as the go command does."""

load("@package_metadata//providers:package_metadata_info.bzl", "PackageMetadataInfo")

def _impl(ctx):
    metadata = ctx.actions.declare_file(ctx.label.name + ".json")
    purl = "pkg:golang/%s@%s?checksum=%s" % (ctx.attr.path, ctx.attr.version, ctx.attr.sum.replace("+", "%2B"))
    ctx.actions.write(metadata, json.encode({"purl": purl}))
    return [PackageMetadataInfo(metadata = metadata)]

module_metadata = rule(
    implementation = _impl,
    attrs = {"path": attr.string(), "sum": attr.string(), "version": attr.string()},
)
