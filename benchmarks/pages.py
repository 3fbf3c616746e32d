"""Put a run's tables into a page of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def update_page(page, tables):
    """Replace what stands between <!-- table: NAME --> and <!-- end -->, for each table given."""

    def fill(found):
        if found[2] not in tables:
            return found[0]
        return f"{found[1]}\n\n{tables[found[2]]}\n\n{found[3]}"

    text = page.read_text(encoding="utf-8")
    text = re.sub(r"(<!-- table: (\S+) -->).*?(<!-- end -->)", fill, text, flags=re.DOTALL)
    page.write_text(text, encoding="utf-8")
