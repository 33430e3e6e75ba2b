"""The data sets that come with LabFit."""
