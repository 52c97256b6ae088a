"""The work that a browser keeps for the drawing and labelling pages."""

from tests.support import ROOT, put


def test_every_reload_finds_the_stored_work(browser, tmp_path):
    """The shorter the page, the sooner it asks, and the more often Chromium is not ready."""
    script = (ROOT / "phenocli/reports/templates/storage.js").read_text()
    file = put(tmp_path / "page.html", f"<script>{script}const work = localStorage.oak</script>")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(file.as_uri())
        page.evaluate("localStorage.oak = 'flowering'")
        for _ in range(100):
            page.reload()
            assert page.evaluate("work") == "flowering"
