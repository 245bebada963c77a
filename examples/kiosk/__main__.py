"""A touchscreen checkout page that classifies produce, enrolls new products and reads handwritten numbers.

python examples/kiosk
python examples/kiosk --gallery shop.gallery --title "Corner Greens" --no-teaching

The screens:
  Show an item      Classifies the camera's view or an image, and offers up to three products. An accepted one
                    is green; refused candidates are offered unless a face fills the view.
  Find by name      Searches names and kinds, ignoring case, accents, word order and English plurals.
  Write a number    Reads finger writing as a code or a count. A refused reading offers candidates, and a
                    keypad corrects it.
  Basket            Edits counts, with Undo. The last 100 basket IDs are stored in GALLERY.baskets, so a
                    basket that is resent after a timeout is not printed again.
  Teach a product   Enrolls up to five photos at a time, or removes a product. It needs the staff PIN.

If the top two candidates of a refused reading share a kind, the page asks for the variety. `tinysight enroll`
may change the gallery at run time. If it becomes missing or damaged, the built-in products still work, and
the cause goes to standard error.
"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from contextlib import suppress
from pathlib import Path

from catalog import DEFAULT_KINDS_PATH, read_kinds

from tinysight import OptionError, TinysightError
from tinysight.errors import require_extra


def parse_arguments() -> Namespace:
    parser = ArgumentParser("kiosk", description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8080, help="default: %(default)s; 0 takes a free one")
    parser.add_argument("--model", default="produce", help="a classifier of photos; default: %(default)s")
    parser.add_argument(
        "--gallery",
        type=Path,
        default="shop.gallery",
        help="for taught products; created if missing; default: %(default)s",
    )
    parser.add_argument(
        "--numbers", default="latin-number", help="the pad's model; join several with +; default: %(default)s"
    )
    parser.add_argument("--title", default="Fruit & Veg", help="the shop's name; default: %(default)s")
    parser.add_argument(
        "--kinds",
        type=Path,
        default=DEFAULT_KINDS_PATH,
        help="a UTF-8 CSV file with the columns kind and product; default: examples/kiosk/kinds.csv",
    )
    access = parser.add_mutually_exclusive_group()
    access.add_argument("--pin-file", type=Path, help="holds the staff PIN; default: GALLERY.pin")
    access.add_argument("--no-pin", action="store_true", help="let anyone change the gallery")
    access.add_argument("--no-teaching", action="store_true", help="disable changes to the gallery")
    return parser.parse_args()


def run_server(options: Namespace) -> None:
    if not 0 <= options.port <= 65535:
        raise OptionError(f"--port {options.port} is not from 0 to 65535.")
    with require_extra("kiosk", "The kiosk"):
        from basket_printer import BasketPrinter
        from server import MAX_UPLOAD_BYTES, create_app
        from shop import Shop
        from staff_pin import StaffPin
        from waitress.server import create_server

    shop = Shop(options.model, options.gallery, options.numbers, read_kinds(options.kinds))
    pin_path = options.pin_file or Path(f"{options.gallery}.pin")
    staff_pin = None if options.no_pin or options.no_teaching else StaffPin(pin_path)
    basket_printer = BasketPrinter(Path(f"{options.gallery}.baskets"))
    app = create_app(shop, basket_printer, options.title, not options.no_teaching, staff_pin)
    try:
        server = create_server(
            app, host="127.0.0.1", port=options.port, max_request_body_size=MAX_UPLOAD_BYTES
        )
    except OSError as error:
        raise OptionError(
            f"Port {options.port} cannot be used ({error.strerror}). Give another --port."
        ) from None
    port = server.effective_port  # type: ignore[union-attr]
    print(f"Open http://127.0.0.1:{port}/ in a browser. Ctrl-C ends the kiosk.", file=sys.stderr, flush=True)
    if staff_pin:
        print(f"The staff PIN is in {pin_path}.", file=sys.stderr, flush=True)
    server.run()


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            run_server(parse_arguments())
    except (TinysightError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
