"""The rules that turn ops into layers. `translation` lists the modules that have `RULES`."""
