"""The main menu of each role, and the submenu of each of its sections."""

from typing import NamedTuple

from flask import request

from shelfcast.web.users import ROLE_KITCHEN, ROLE_MANAGER, ROLE_PLANNER, ROLE_STORE

# The submenu label of each path in a section. The main menu links to the first path, and a path
# with an empty label belongs to the section without a link of its own.
NAVIGATION_SECTIONS = {
    "Today": {"/today": ""},
    "Orders": {"/orders": "", "/line": ""},
    "Events": {
        "/events": "Events and recalls",
        "/setup/tables/menu": "Menu",
        "/setup/tables/promotions": "Promotions",
        "/setup/tables/closures": "Closures",
        "/setup/tables/events": "",
    },
    "Kitchens": {"/kitchen": ""},
    "Stores": {"/store": ""},
    "Review": {"/review": "What happened", "/replay": "What it would have saved"},
    "History": {"/history": ""},
    "Set-up": {
        "/setup/sales": "Sales",
        "/setup/tables/products": "Products",
        "/setup/settings": "Deliveries and times",
        "/setup/tables/stores": "Stores",
        "/setup/tables/kitchens": "Kitchens",
        "/setup/tables/recipes": "Recipes",
        "/setup/tables/larder": "Larder",
        "/users": "People",
    },
}
SECTIONS_BY_ROLE = {
    ROLE_PLANNER: tuple(NAVIGATION_SECTIONS),
    ROLE_MANAGER: ("Review", "History", "Today", "Orders", "Kitchens"),
    ROLE_KITCHEN: ("Kitchens",),
    ROLE_STORE: ("Stores",),
}


class NavigationLink(NamedTuple):
    """A link of a menu. `is_current` marks the link of the requested page."""

    url: str
    label: str
    is_current: bool


def build_menu_links(role: str) -> list[NavigationLink]:
    """Return a link to the first page of each section that `role` has."""
    links = []
    for section in SECTIONS_BY_ROLE[role]:
        paths = list(NAVIGATION_SECTIONS[section])
        links.append(NavigationLink(paths[0], section, request.path in paths))
    return links


def build_submenu_links(role: str) -> list[NavigationLink]:
    """Return the links of the section of `role` that contains the current page, if any."""
    for section in SECTIONS_BY_ROLE[role]:
        label_by_path = NAVIGATION_SECTIONS[section]
        if request.path in label_by_path:
            return [
                NavigationLink(path, label, path == request.path)
                for path, label in label_by_path.items()
                if label
            ]
    return []
