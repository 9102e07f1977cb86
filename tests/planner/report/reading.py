"""Ways to look at a page."""


def each(page, selector, expression="e.innerText"):
    return page.eval_on_selector_all(selector, f"all => all.map(e => {expression})")


def words(page, selector):
    """The text of each match, however it is laid out."""
    return [" ".join(text.split()) for text in each(page, selector)]


def is_in_view(page, selector):
    """Whether it is on the screen, with nothing over it."""
    return page.eval_on_selector(
        selector,
        """e => {
            const { left, top } = e.getBoundingClientRect();
            return e.contains(document.elementFromPoint(left + 4, top + 4));
        }""",
    )


def focused(page, expression="e.innerText"):
    return page.evaluate(f"(e => {expression})(document.activeElement)")
