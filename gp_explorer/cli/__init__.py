"""Thin command-line shells."""

from gp_explorer.threads import use_one_thread

use_one_thread()
