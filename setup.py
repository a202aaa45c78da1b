"""Hands the metadata in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import find_packages, setup

settings = ConfigParser()
settings.read("settings.ini", encoding="utf-8")
package = settings["package"]
extras = {name: needs.split() for name, needs in settings["extras"].items()}
extras["all"] = [need for name, needs in extras.items() if name != "dev" for need in needs]

setup(
    author=package["author"],
    license_expression=package["license"],
    keywords=package["keywords"].split(),
    python_requires=package["python"],
    install_requires=package["requirements"].split(),
    extras_require=extras,
    packages=find_packages(include=["benford_research*"]),
    package_data={"benford_research": ["py.typed"]},
    entry_points={
        "console_scripts": package["console_scripts"].split(),
        "nbdev": ["benford_research=benford_research._modidx:d"],
    },
)
