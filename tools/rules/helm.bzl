"""The helm that tools/run pins, as a file that actions can depend on."""

def _impl(ctx):
    helm = ctx.which("helm")
    if not helm:
        fail("helm is not on PATH: put tools/run before the command")
    ctx.symlink(helm, "helm")
    ctx.file("BUILD.bazel", 'exports_files(["helm"])\n')

helm_repository = repository_rule(implementation = _impl, environ = ["PATH"])
