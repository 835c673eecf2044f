import click

from tritoncheck.support.errors import BadInput, Infrastructure


@click.group("cache", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Show the cache's place and size, or clear it.

    Set TRITONCHECK_CACHE to keep it elsewhere.

    \b
    Examples:
      tritoncheck cache
      tritoncheck cache clear models
    """
    if context.invoked_subcommand:
        return
    from rich.filesize import decimal

    from tritoncheck.doctor import cache_contents
    from tritoncheck.support import cache

    click.secho(cache.root(), bold=True)
    sizes = {part: cache_contents.size_of(cache_contents.entries(part)) for part in cache_contents.PARTS}
    for part, size in sizes.items():
        click.echo(f"  {part:<9}{decimal(size):>10}  {cache_contents.PARTS[part]}")
    click.echo(f"  {'total':<9}{decimal(sum(sizes.values())):>10}")
    click.secho("In Docker", bold=True)
    try:
        images = cache_contents.image_sizes()
    except Infrastructure as problem:
        click.echo(f"  {problem}")
    else:
        what = f"{len(images)} of {cache_contents.IMAGE_REPOSITORY}, each counted with its base"
        click.echo(f"  {cache_contents.IMAGES:<9}{decimal(sum(images.values())):>10}  {what}")


@command.command()
@click.argument("parts", metavar="[PART]...", nargs=-1)
def clear(parts: tuple[str, ...]) -> None:
    """Remove what tritoncheck downloaded or built.

    PART is one of those that `tritoncheck cache` lists, and the default is all. Other files in the folder stay, and
    so do the images that you test.

    \b
    Example:
      tritoncheck cache clear embedded images
    """
    from rich.filesize import decimal

    from tritoncheck.doctor import cache_contents
    from tritoncheck.support import cache
    from tritoncheck.support.wording import nearest

    known = [*cache_contents.PARTS, cache_contents.IMAGES]
    for part in parts:
        if part not in known:
            raise BadInput(f"The cache has no part '{part}'. {nearest(part, known)}")
    click.get_current_context().with_resource(cache.unused())

    entries = [
        entry for part in cache_contents.PARTS if part in (parts or known) for entry in cache_contents.entries(part)
    ]
    size = cache_contents.size_of(entries)
    for entry in entries:
        cache_contents.remove(entry)
    if parts != (cache_contents.IMAGES,):
        click.echo(f"Removed {decimal(size)} from {cache.root()}")
    if cache_contents.IMAGES in (parts or known):
        try:
            tags = cache_contents.image_sizes()
        except Infrastructure as problem:
            if parts:
                raise
            click.echo(f"Removed no image. {problem}")  # many machines have no Docker
            return
        for tag in tags:
            cache_contents.remove_image(tag)
            click.echo(f"Removed the image {tag}")
