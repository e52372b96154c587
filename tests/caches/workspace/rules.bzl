"""A rule that needs no toolchain."""

def _script(ctx):
    output = (ctx.actions.declare_directory if ctx.attr.tree else ctx.actions.declare_file)(ctx.attr.name + ".out")
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [output],
        command = "set -e; out=$1; shift; " + ctx.attr.command,
        arguments = [file.path for file in [output] + ctx.files.srcs],
    )
    return [DefaultInfo(files = depset([output]))]

script = rule(
    implementation = _script,
    attrs = {"command": attr.string(), "srcs": attr.label_list(allow_files = True), "tree": attr.bool()},
)
