// Starts the static report.
unpackStops();
byId("given").onclick = () => show(data.given);
byId("live").hidden = false;
show(data.given ?? balanced());
