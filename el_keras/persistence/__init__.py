"""Our stored formats, and the migrations from their earlier versions."""
